// Lets Node's test runner import the page's sources. Node's own type stripping does not suffice, because the
// sources omit file extensions and use JSX and parameter properties.

import { existsSync, readFileSync } from "node:fs";
import { registerHooks } from "node:module";
import { transformSync } from "esbuild";

registerHooks({
  resolve(specifier, context, nextResolve) {
    const candidates = specifier.startsWith(".") ? [`${specifier}.ts`, `${specifier}.tsx`] : [];
    const source = candidates.find((candidate) => existsSync(new URL(candidate, context.parentURL)));
    return nextResolve(source ?? specifier, context);
  },
  load(url, context, nextLoad) {
    const loader = url.match(/\.(tsx?)$/)?.[1];
    if (!loader) return nextLoad(url, context);
    const options = { loader, jsx: "automatic", sourcefile: url, sourcemap: "inline" };
    const { code } = transformSync(readFileSync(new URL(url), "utf8"), options);
    return { format: "module", source: code, shortCircuit: true };
  },
});
