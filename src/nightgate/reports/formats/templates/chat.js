// Elements and conversations, for the case browser and the workspace's pages. Users' text only ever becomes text nodes.
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.flat(3).filter(Boolean));
  return made;
}

// Messages that differ from those of `other` are marked.
function chat(name, messages, other) {
  const shown = messages.map(({ role, title, text }, index) => {
    const said = other && other[index]?.text !== text ? element("mark", "", text) : text;
    return element("li", role, element("small", "", title), element("p", "", said));
  });
  return element("div", "", element("h4", "", name), element("ul", "chat", shown));
}
