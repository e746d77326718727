import type { ComponentType } from "react";
import type { Variable, VariableType } from "../api/types";
import { ContinuousBody } from "../continuous/ContinuousBody";
import { DecisionBody } from "../decisions/DecisionBody";
import { UtilityBody } from "../decisions/UtilityBody";
import { DiscreteBody } from "./DiscreteBody";

export interface CardBodyProps {
  variable: Variable;
  /** Whether the card is zoomed out so far that it shows one line of large text, and takes no input. */
  isSummary: boolean;
}

/** The content of a card below its heading. Its height is part of `variable.size`. */
export const CARD_BODIES: Record<VariableType, ComponentType<CardBodyProps>> = {
  discrete: DiscreteBody,
  decision: DecisionBody,
  utility: UtilityBody,
  continuous: ContinuousBody,
};
