import { useMemo } from "react";
import { useSelector } from "../state/store";
import { readByVariable, type StoredBootstrap } from "./bootstrap";

/** Return the bootstrap strengths of the attached table, under the current names of the variables. */
export function useBootstrap(): StoredBootstrap | null {
  const stored = useSelector((state) => state.bootstrap);
  const table = useSelector((state) => (state.bootstrap ? state.model.data : null));
  return useMemo(() => readByVariable(stored, table), [stored, table]);
}
