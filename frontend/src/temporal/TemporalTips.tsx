/** List items that explain the canvas of a dynamic network. */
export function TemporalTips() {
  return (
    <>
      <li>Each plot shows a variable's beliefs over time, and the bars under it show the current step.</li>
      <li>Choose a step on the timeline or in a plot, and then click a state to observe it at that step.</li>
      <li>An arc labelled t−1 comes from the step before.</li>
      <li>Click a variable's name to edit it, and to see its numbers at every step.</li>
    </>
  );
}
