import { Check, ChevronDown, type LucideIcon } from "lucide-react";
import { type KeyboardEvent, type ReactNode, type RefObject, useEffect, useRef, useState } from "react";

export function Menu({ label, children }: { label: string; children: ReactNode }) {
  const [isOpen, setOpen] = useState(false);
  const triggerRef = useRef<HTMLButtonElement>(null);
  const listRef = useRef<HTMLDivElement>(null);

  function closeMenu(shouldRestoreFocus: boolean) {
    setOpen(false);
    if (shouldRestoreFocus) triggerRef.current?.focus();
  }

  return (
    <div className="menu">
      <button
        ref={triggerRef}
        type="button"
        className="button quiet"
        aria-haspopup="menu"
        aria-expanded={isOpen}
        onMouseDown={(event) => isOpen && event.preventDefault()}
        onClick={() => (isOpen ? closeMenu(true) : setOpen(true))}
      >
        {label}
        <ChevronDown size={13} />
      </button>
      {isOpen && (
        <MenuList ref={listRef} label={label} onClose={closeMenu}>
          {children}
        </MenuList>
      )}
    </div>
  );
}

interface MenuListProps {
  ref: RefObject<HTMLDivElement | null>;
  label: string;
  popover?: "manual";
  /** `shouldRestoreFocus` is false if the focus has already moved elsewhere. */
  onClose: (shouldRestoreFocus: boolean) => void;
  children: ReactNode;
}

/** An open menu. It takes the focus, and closes on Escape, on a click on an item or on losing the focus. */
export function MenuList({ ref, label, popover, onClose, children }: MenuListProps) {
  useEffect(() => ref.current?.querySelector<HTMLElement>("button:enabled")?.focus(), [ref]);

  function onKeyDown(event: KeyboardEvent) {
    const items = [...event.currentTarget.querySelectorAll<HTMLElement>("button:enabled")];
    const index = items.indexOf(event.target as HTMLElement);
    const nextIndex = { ArrowDown: (index + 1) % items.length, ArrowUp: index - 1, Home: 0, End: -1 }[
      event.key
    ];
    if (event.key === "Escape") onClose(true);
    else if (nextIndex !== undefined) items.at(nextIndex)?.focus();
    else return;
    event.preventDefault();
    event.stopPropagation();
  }

  return (
    <div
      ref={ref}
      role="menu"
      className="menu-list"
      aria-label={label}
      popover={popover}
      // Safari does not focus a clicked button, so the menu would blur and close.
      onMouseDown={(event) => event.preventDefault()}
      onContextMenu={(event) => event.preventDefault()}
      onClick={() => onClose(true)}
      onKeyDown={onKeyDown}
      onBlur={(event) => event.currentTarget.contains(event.relatedTarget) || onClose(false)}
    >
      {children}
    </div>
  );
}

interface MenuItemProps {
  onClick: () => void;
  children: ReactNode;
  icon?: LucideIcon;
  shortcut?: string;
  isChecked?: boolean;
  isDisabled?: boolean;
}

export function MenuItem({ onClick, children, icon, shortcut, isChecked, isDisabled }: MenuItemProps) {
  const role =
    isChecked === undefined ? { role: "menuitem" } : { role: "menuitemcheckbox", "aria-checked": isChecked };
  const Icon = isChecked ? Check : icon;
  return (
    <button type="button" tabIndex={-1} disabled={isDisabled} onClick={onClick} {...role}>
      <span className="tick">{Icon && <Icon size={14} />}</span>
      {children}
      {shortcut && <kbd aria-hidden>{shortcut}</kbd>}
    </button>
  );
}

export function MenuHeading({ children }: { children: string }) {
  return <div className="menu-heading">{children}</div>;
}
