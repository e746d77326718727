/** The label of the form field for each keyword argument of `read_table`. */
export const READ_OPTION_LABELS = {
  separator: "Separator",
  decimal: "Decimal mark",
  header: "First row",
  skip: "Lines to skip",
  skip_footer: "Footer rows to skip",
  encoding: "Encoding",
  sheet: "Sheet",
};

const KEYWORD_PATTERN = new RegExp(
  String.raw`\b([Pp]ass )?(${Object.keys(READ_OPTION_LABELS).join("|")})=(True|False|\d+|"[.,]"|'\w+')?(?=[.,;\s]|$)`,
  "g",
);
const VALUE_LABELS: Record<string, string> = { True: "names", False: "data" };
const VERB_REPLACEMENTS: Record<string, string> = { "Pass ": "Set ", "pass ": "set " };

/** Replace `read_table` keywords in a message, as in "pass skip=2", with the labels of their fields. */
export function replaceKeywordsWithLabels(text: string): string {
  return text.replace(
    KEYWORD_PATTERN,
    (_, verb: string, keyword: keyof typeof READ_OPTION_LABELS, value?: string) => {
      const setting = value ? ` to ${VALUE_LABELS[value] ?? value}` : "";
      return `${VERB_REPLACEMENTS[verb] ?? ""}“${READ_OPTION_LABELS[keyword]}”${setting}`;
    },
  );
}
