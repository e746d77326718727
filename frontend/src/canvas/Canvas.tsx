import {
  ConnectionLineType,
  type NodeMouseHandler,
  type NodeOrigin,
  type OnConnectEnd,
  Panel,
  ReactFlow,
  useConnection,
  useReactFlow,
} from "@xyflow/react";
import { Maximize, Minus, Plus } from "lucide-react";
import { type MouseEvent, useCallback, useRef, useState } from "react";
import { openContextMenu } from "../editor/ContextMenu";
import { dispatchEdits } from "../state/document";
import { openTable, selectVariables } from "../state/selection";
import { useSelector, useWorkbenchStore } from "../state/store";
import { TemporalArcLayer } from "../temporal/TemporalArcLayer";
import { IconButton } from "../ui/Button";
import { ArcLayer } from "./ArcLayer";
import { DotGrid } from "./DotGrid";
import { LARGE_NETWORK_THRESHOLD, toModelPosition } from "./geometry";
import { Minimap } from "./Minimap";
import { type CardNode, useNodes } from "./useNodes";
import { VariableCard } from "./VariableCard";
import { MIN_ZOOM, useAutoViewport, useViewportActions } from "./viewport";
import { useZoomLevel, ZoomLevelContext } from "./zoomLevel";

const NODE_TYPES = { card: VariableCard };
const EMPTY_NODES: CardNode[] = [];
const CENTER_ORIGIN: NodeOrigin = [0.5, 0.5];
const MULTI_SELECTION_KEYS = ["Shift", "Meta", "Control"];
const MINIMAP_NODE_THRESHOLD = 8;

export function Canvas() {
  const store = useWorkbenchStore();
  const flow = useReactFlow();
  const viewport = useViewportActions();
  const { nodes, getVariableName, onNodesChange, onNodeDragStop } = useNodes();
  const root = useRef<HTMLDivElement>(null);
  const [isReady, setReady] = useState(false);
  const isFitted = useAutoViewport(root, isReady);
  const isSlow = useSelector((state) => state.isSlow);
  const isConnecting = useConnection((connection) => connection.inProgress);
  const zoomLevel = useZoomLevel();

  const onConnectEnd = useCallback<OnConnectEnd>(
    (event, { fromNode }) => {
      const { clientX, clientY } = "changedTouches" in event ? (event.changedTouches[0] as Touch) : event;
      const point = flow.screenToFlowPosition({ x: clientX, y: clientY });
      const targetNode = flow.getIntersectingNodes({ ...point, width: 1, height: 1 }).at(-1);
      const [parent, child] = [getVariableName(fromNode?.id), getVariableName(targetNode?.id)];
      if (parent && child && parent !== child) dispatchEdits(store, { op: "add_arc", parent, child });
    },
    [store, flow, getVariableName],
  );

  const onNodeDoubleClick = useCallback<NodeMouseHandler<CardNode>>(
    (_, { data }) => {
      const { name } = data.variable;
      if (zoomLevel === "near") openTable(store, name);
      else store.setState({ revealRequest: { name } });
    },
    [store, zoomLevel],
  );

  function onDoubleClick(event: MouseEvent) {
    if (!(event.target as Element).matches(".react-flow__pane")) return;
    const point = flow.screenToFlowPosition({ x: event.clientX, y: event.clientY });
    store.setState({
      dialog: { kind: "variable", position: toModelPosition(point, store.getState().isCompact) },
    });
  }

  function onContextMenu(event: MouseEvent) {
    const target = event.target as Element;
    if (target.closest(".react-flow__panel")) return;
    event.preventDefault();
    if (target.matches(".react-flow__pane")) selectVariables(store, []);
    target.closest(".arc")?.dispatchEvent(new PointerEvent("click", { bubbles: true })); // selects the arc
    openContextMenu(store, target, event.clientX, event.clientY);
  }

  return (
    <ZoomLevelContext value={zoomLevel}>
      <ReactFlow
        ref={root}
        className={isConnecting ? "connecting" : undefined}
        aria-label="Network"
        aria-busy={isSlow}
        nodes={isFitted ? nodes : EMPTY_NODES}
        nodeTypes={NODE_TYPES}
        nodeOrigin={CENTER_ORIGIN}
        minZoom={MIN_ZOOM}
        onlyRenderVisibleElements={nodes.length > LARGE_NETWORK_THRESHOLD}
        connectionLineType={ConnectionLineType.Straight}
        connectOnClick={false}
        multiSelectionKeyCode={MULTI_SELECTION_KEYS}
        deleteKeyCode={null}
        panActivationKeyCode={null}
        zoomOnDoubleClick={false}
        zoomOnScroll={store.isStandalone}
        preventScrolling={store.isStandalone}
        attributionPosition="top-right"
        onInit={() => setReady(true)}
        onNodesChange={onNodesChange}
        onNodeDragStop={onNodeDragStop}
        onSelectionDragStop={onNodeDragStop}
        onNodeDoubleClick={onNodeDoubleClick}
        onConnectEnd={onConnectEnd}
        onDoubleClick={onDoubleClick}
        onContextMenu={onContextMenu}
        onPaneClick={() => selectVariables(store, [])}
      >
        {nodes.length <= LARGE_NETWORK_THRESHOLD && zoomLevel === "near" && <DotGrid />}
        {isFitted && <ArcLayer />}
        {isFitted && <TemporalArcLayer />}
        {nodes.length > MINIMAP_NODE_THRESHOLD && <Minimap />}
        <Panel position="bottom-left" className="zoom">
          <IconButton icon={Plus} label="Zoom in" data-repeatable onClick={viewport.zoomIn} />
          <IconButton icon={Minus} label="Zoom out" data-repeatable onClick={viewport.zoomOut} />
          <IconButton icon={Maximize} label="Fit the view" onClick={viewport.fitView} />
        </Panel>
      </ReactFlow>
    </ZoomLevelContext>
  );
}
