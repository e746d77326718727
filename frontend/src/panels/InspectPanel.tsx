import { ArrowRightLeft, Trash2 } from "lucide-react";
import { Fragment, useEffect } from "react";
import { DiagramArcDetails, DiagramDetails } from "../decisions/DiagramDetails";
import { reverseArc } from "../editor/commands";
import { formatCount } from "../format";
import { ArcSupport } from "../learning/BootstrapSection";
import { replaceKeywordsWithLabels } from "../learning/readOptionLabels";
import { applyEdits } from "../state/document";
import { removeSelection } from "../state/selection";
import { useSelector, useWorkbenchStore } from "../state/store";
import { useQueryConditions, useRequest } from "../state/useRequest";
import { isHybrid } from "../state/variables";
import { TemporalTips } from "../temporal/TemporalTips";
import { Button } from "../ui/Button";
import { Message } from "../ui/Message";
import { Meter } from "../ui/Meter";
import { Notice } from "../ui/Notice";
import { RequestResult } from "../ui/RequestResult";
import { Section } from "../ui/Section";
import { TextField } from "../ui/TextField";
import { VariableLink, VariableLinkList } from "../ui/VariableLink";
import { ArcRemovalSection } from "./ArcRemovalSection";
import { VariableDetails } from "./VariableDetails";

/** The details of the selected arc or variables, or of the network if nothing is selected. */
export function InspectPanel() {
  const store = useWorkbenchStore();
  const selection = useSelector((state) => state.selection);
  const selectedArc = useSelector((state) => state.selectedArc);
  const firstVariable = useSelector((state) => state.variables.get(state.selection[0] ?? ""));
  const variableIndex = useSelector(
    (state) => firstVariable && [...state.variables.keys()].indexOf(firstVariable.name),
  );
  if (selectedArc)
    return <ArcDetails key={JSON.stringify(selectedArc)} parent={selectedArc[0]} child={selectedArc[1]} />;
  if (!firstVariable) return <NetworkDetails />;
  if (selection.length === 1) return <VariableDetails key={variableIndex} variable={firstVariable} />;
  return (
    <>
      {selection.length === 2 && <TrailsSection x={firstVariable.name} y={selection[1] ?? ""} />}
      <Section title={`${formatCount(selection.length, "variable")} selected`}>
        <VariableLinkList names={selection} emptyText="" />
        <Button icon={Trash2} variant="danger" onClick={() => removeSelection(store)}>
          Delete them
        </Button>
      </Section>
    </>
  );
}

function NetworkDetails() {
  const store = useWorkbenchStore();
  const model = useSelector((state) => state.model);
  const arcCount = model.variables.reduce((sum, variable) => sum + variable.parents.length, 0);
  const statistics = [
    formatCount(model.variables.length, "variable"),
    formatCount(arcCount, "arc"),
    formatCount(model.parameters, "free parameter"),
  ];
  return (
    <>
      <Section title="Network" hint={statistics.join(" · ")}>
        <TextField
          label="Name"
          value={model.name}
          onCommit={(name) => applyEdits(store, { op: "describe_network", name })}
        />
        <TextField
          label="Description"
          isMultiline
          value={model.description}
          onCommit={(description) => applyEdits(store, { op: "describe_network", description })}
        />
      </Section>
      <DiagramDetails />
      <Section title="Reading the canvas">
        <ul className="tips">
          {model.temporal && <TemporalTips />}
          {model.variables.some(({ plotted }) => plotted) && (
            <li>A plot shows the prior in grey. Click it to observe a number, or drag for a range.</li>
          )}
          <li>With findings, each state shows prior → posterior, and a tick on its bar marks the prior.</li>
          {!model.temporal && (
            <>
              <li>Click a variable's name to edit it, and to see what can influence it.</li>
              <li>Shift+click a second one to see the trail between them.</li>
            </>
          )}
          <li>Drag from the dot under a variable to add an arc.</li>
          {model.unsettled.length > 0 && (
            <li>A dashed arc with a hollow head could point either way: the data does not say.</li>
          )}
        </ul>
      </Section>
      {model.report && (
        <Section title="How it was learned">
          <dl className="report">
            {replaceKeywordsWithLabels(model.report)
              .split(/\n(?=\S)/)
              .map((section) => {
                const [, heading, lines] = section.match(/^(\S+)\s+(.*)$/s) ?? [];
                return (
                  <div key={heading}>
                    <dt>{heading}</dt>
                    <dd>{lines}</dd>
                  </div>
                );
              })}
          </dl>
        </Section>
      )}
    </>
  );
}

function ArcDetails({ parent, child }: { parent: string; child: string }) {
  const store = useWorkbenchStore();
  const isUnsettled = useSelector((state) =>
    state.model.unsettled.some(([source, target]) => source === parent && target === child),
  );
  const childType = useSelector((state) => state.variables.get(child)?.type);
  const isIntoChance = childType !== "decision" && childType !== "utility";
  const hasTables = useSelector(({ variables }) => !isHybrid(variables));
  const strengthsRequest = useRequest("strengths", isIntoChance && hasTables ? {} : null);
  return (
    <>
      <Section title="Arc">
        <p>
          <VariableLink name={parent} /> → <VariableLink name={child} />
        </p>
        {!isIntoChance && <DiagramArcDetails isInformation={childType === "decision"} />}
        <RequestResult request={strengthsRequest}>
          {({ arcs }) => {
            const strength = arcs.find((arc) => arc.parent === parent && arc.child === child)?.strength;
            return (
              <div className="ranked">
                <span className="name">Influence, from 0 to 1</span>
                <span className="value">{strength?.toFixed(3)}</span>
                <Meter fraction={strength} />
              </div>
            );
          }}
        </RequestResult>
        <ArcSupport parent={parent} child={child} />
        {isUnsettled && <Notice>The data fits equally well with this arc turned round.</Notice>}
        {isIntoChance && (
          <Button icon={ArrowRightLeft} onClick={() => reverseArc(store, [parent, child])}>
            Reverse the arc
          </Button>
        )}
      </Section>
      <ArcRemovalSection parent={parent} child={child} />
    </>
  );
}

function TrailsSection({ x, y }: { x: string; y: string }) {
  const store = useWorkbenchStore();
  const request = useRequest("trail", { x, y, ...useQueryConditions() });
  const activeTrail = request.data?.trails.find((trail) => trail.active);

  useEffect(() => {
    if (!activeTrail) return;
    store.setState({
      trail: activeTrail.variables,
      highlights: new Map(activeTrail.variables.slice(1, -1).map((name) => [name, "trail"])),
    });
    return () => store.setState({ trail: [], highlights: new Map() });
  }, [store, activeTrail]);

  return (
    <Section title="Trail">
      <RequestResult request={request}>
        {({ separated, trails, more_trails }) => (
          <>
            <p>
              <VariableLink name={x} /> and <VariableLink name={y} /> are{" "}
              <strong>{separated ? "d-separated" : "d-connected"}</strong>, given the other findings.{" "}
              {separated ? "Neither can tell anything about the other." : "This is a shortest active trail."}
            </p>
            {trails.map(({ variables, arrows, reasons, active: isActive }) => (
              <div key={JSON.stringify(variables)} className="item">
                <p>
                  {!isActive && "Blocked: "}
                  {variables.map((name, index) => (
                    <Fragment key={name}>
                      {index > 0 && (arrows[index - 1] === "->" ? " → " : " ← ")}
                      <VariableLink name={name} />
                    </Fragment>
                  ))}
                </p>
                <ul className="tips">
                  {reasons.map((reason) => (
                    <li key={reason}>
                      <Message text={reason} />
                    </li>
                  ))}
                </ul>
              </div>
            ))}
            {more_trails && <p className="hint">The other trails are blocked too.</p>}
          </>
        )}
      </RequestResult>
    </Section>
  );
}
