// The address names a screen and all that it shows, so any view can be linked to: #/attempt?run=…&id=…

export function link(screen, values) {
  const given = Object.entries(values).filter(([, value]) => value);
  return `#/${screen}?${new URLSearchParams(given)}`;
}

export function currentRoute() {
  const [, screen = "overview", query] = location.hash.match(/^#\/([a-z]+)(?:\?(.*))?$/) ?? [];
  return { ...Object.fromEntries(new URLSearchParams(query)), screen };
}

/** Whether the address names this text. An address can't hold half of a surrogate pair. */
export function isNamed(text, inAddress) {
  return text?.toWellFormed() === inAddress;
}
