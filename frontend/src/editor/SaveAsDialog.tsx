import { useState } from "react";
import { getFormatLabel, writeNetwork } from "../state/files";
import { useSelector, useWorkbenchStore } from "../state/store";
import { Button } from "../ui/Button";
import { Modal } from "../ui/Modal";
import { Select } from "../ui/Select";
import { useSubmit } from "../ui/useSubmit";

export function SaveAsDialog() {
  const store = useWorkbenchStore();
  const model = useSelector((state) => state.model);
  const formats = model.save_formats.filter((format) => model.formats.includes(format));
  const findFormat = (fileName: string, candidates = formats) =>
    candidates.find((format) => fileName.toLowerCase().endsWith(`.${format}`));
  const withFormat = (fileName: string, format: string) =>
    `${fileName.replace(new RegExp(`\\.(${model.save_formats.join("|")})$`, "i"), "")}.${format}`;
  const [defaultFormat, setDefaultFormat] = useState(findFormat(model.save_name ?? "") ?? "json");
  const [name, setName] = useState(withFormat(model.save_name ?? (model.title || "network"), defaultFormat));
  const format = findFormat(name.trim()) ?? defaultFormat;

  const [onSubmit, errorNotice] = useSubmit(async () => {
    await writeNetwork(store, {
      name: findFormat(name.trim(), model.save_formats) ? name.trim() : withFormat(name.trim(), format),
    });
    if (store.getState().dialog?.kind === "saveAs") store.setState({ dialog: null });
  });

  return (
    <Modal title="Save as">
      <form onSubmit={onSubmit}>
        <label className="field">
          <span>File name</span>
          <input
            required
            autoComplete="off"
            spellCheck={false}
            value={name}
            onFocus={({ target }) => target.setSelectionRange(0, name.lastIndexOf("."))}
            onChange={({ target }) => setName(target.value)}
          />
        </label>
        <Select
          label="Format"
          value={format}
          options={formats.map((option) => [option, getFormatLabel(option)] as const)}
          onChange={(option) => {
            setDefaultFormat(option);
            setName(withFormat(name.trim(), option));
          }}
        />
        <p className="hint">
          {model.save_directory
            ? `The file is written in ${model.save_directory}, and Save then writes to it.`
            : "The file is downloaded, and Save then downloads it under this name."}
        </p>
        {errorNotice}
        <footer>
          <Button type="submit" variant="primary">
            Save
          </Button>
        </footer>
      </form>
    </Modal>
  );
}
