import { Select } from "../ui/Select";
import { TextField } from "../ui/TextField";
import { formatMarkers, isScoreValid, parseMarkers } from "./form";
import { READ_OPTION_LABELS } from "./readOptionLabels";
import type { LearningForm, ReadOptions, SearchOptions, UnknownPolicy } from "./types";

type SelectOptions = readonly (string | readonly [string, string])[];

const DETECT_OPTION = ["", "Detect"] as const;
const SEPARATOR_OPTIONS: SelectOptions = [DETECT_OPTION, "comma", "semicolon", "tab", "space", "bar"];
const DECIMAL_OPTIONS: SelectOptions = [DETECT_OPTION, [".", "point"], [",", "comma"]];
const HEADER_OPTIONS: SelectOptions = [DETECT_OPTION, ["true", "names"], ["false", "data"]];
const METHOD_OPTIONS: SelectOptions = [
  ["", "Order search"],
  ["hc", "Hill climbing"],
  ["tabu", "Tabu search"],
  ["pc", "PC"],
  ["chow-liu", "Chow-Liu tree"],
  ["exact", "Exact"],
];
const SCORE_OPTIONS = [
  ["bic", "BIC"],
  ["aic", "AIC"],
  ["bdeu", "BDeu"],
  ["k2", "K2"],
] as const;
const MAX_PARENTS_OPTIONS: SelectOptions = [["", "Any number"], "1", "2", "3", "4", "5"];
const TIME_LIMIT_OPTIONS: SelectOptions = [
  ["", "None"],
  ["10", "10 seconds"],
  ["60", "1 minute"],
  ["600", "10 minutes"],
];

const UNKNOWN_OPTIONS = [
  ["error", "Report the first"],
  ["missing", "Treat as missing"],
] as const;

function parseInteger(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new Error("Give a whole number.");
  return Number(text);
}

export interface FormFieldsProps {
  form: LearningForm;
  onChange: (changes: Partial<LearningForm>) => void;
}

export function ReadOptionFields({ form: { reading, choices }, onChange }: FormFieldsProps) {
  const bindSelect = (key: keyof ReadOptions, parse: (text: string) => unknown = String) => ({
    label: READ_OPTION_LABELS[key],
    value: String(reading[key] ?? ""),
    onChange: async (text: string) =>
      onChange({ reading: { ...reading, [key]: text ? parse(text) : undefined } }),
  });
  function bindTextField(...args: Parameters<typeof bindSelect>) {
    const { onChange: onCommit, ...fieldProps } = bindSelect(...args);
    return { ...fieldProps, onCommit };
  }
  return (
    <div className="option-grid">
      <Select options={SEPARATOR_OPTIONS} {...bindSelect("separator")} />
      <Select options={DECIMAL_OPTIONS} {...bindSelect("decimal")} />
      <Select options={HEADER_OPTIONS} {...bindSelect("header", (text) => text === "true")} />
      <TextField placeholder="Detect" {...bindTextField("skip", parseInteger)} />
      <TextField placeholder="Detect" {...bindTextField("skip_footer", parseInteger)} />
      <TextField placeholder="Detect" {...bindTextField("encoding")} />
      <TextField placeholder="The first" {...bindTextField("sheet")} />
      <TextField
        label="Missing markers"
        placeholder="?, NA, N/A, NULL"
        value={formatMarkers(choices.missing)}
        onCommit={async (text) => onChange({ choices: { ...choices, missing: parseMarkers(text) } })}
      />
    </div>
  );
}

export function UnknownValueSelect(props: {
  value: UnknownPolicy;
  onChange: (value: UnknownPolicy) => void;
}) {
  return <Select label="Unknown values" options={UNKNOWN_OPTIONS} {...props} />;
}

export function SearchOptionFields({ form: { search, choices }, onChange }: FormFieldsProps) {
  const bindOption = (key: keyof SearchOptions, parse: (text: string) => unknown = String) => ({
    value: String(search[key] ?? ""),
    onChange: (text: string) => onChange({ search: { ...search, [key]: text ? parse(text) : undefined } }),
  });
  const hasContinuous = Boolean(choices.continuous?.length);
  const scoreOptions = [
    ["", hasContinuous ? "Extended BIC" : "Cell-wise BIC"] as const,
    ...SCORE_OPTIONS.filter(([score]) => isScoreValid(score, search.method, hasContinuous)),
  ];
  return (
    <div className="option-grid">
      <Select label="Method" options={METHOD_OPTIONS} {...bindOption("method")} />
      {search.method !== "pc" && (
        <Select<string> label="Score" options={scoreOptions} {...bindOption("score")} />
      )}
      <Select label="Most parents" options={MAX_PARENTS_OPTIONS} {...bindOption("max_parents", Number)} />
      <Select label="Time limit" options={TIME_LIMIT_OPTIONS} {...bindOption("seconds", Number)} />
    </div>
  );
}
