// The whole page is described anew at each change, and the document is patched to match, so that focus,
// typing and scrolling survive live updates. Strings only ever become text nodes or attribute values.

const h = (tag, props, ...children) => ({
  tag,
  props: props ?? {},
  children: children.flat(Infinity).filter((child) => child || child === 0),
});

function setProp(element, name, value) {
  if (name.startsWith("on")) element[name] = value ?? null;
  else if (name === "style") element.style.cssText = value ?? "";
  else if (value == null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value);
}

function patch(parent, children) {
  children.forEach((child, index) => {
    let node = parent.childNodes[index];
    if (node?.nodeName !== (child.tag?.toUpperCase() ?? "#text") || node.props?.id !== child.props?.id) {
      const fresh = child.tag ? document.createElement(child.tag) : document.createTextNode("");
      if (node) node.replaceWith(fresh);
      else parent.append(fresh);
      node = fresh;
    }
    if (!child.tag) {
      if (node.data !== String(child)) node.data = child;
      return;
    }
    for (const name in { ...node.props, ...child.props }) {
      if (node.props?.[name] !== child.props[name]) setProp(node, name, child.props[name]);
    }
    node.props = child.props;
    patch(node, child.children);
    // Once a field has been typed in, its attribute no longer decides what it shows.
    const { value } = child.props;
    if (["select", "input"].includes(child.tag) && value != null && node.value !== String(value)) node.value = value;
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

const state = {};

// `app` is defined by the live page or by the report.
function update(changes) {
  Object.assign(state, changes);
  patch(document.getElementById("app"), app().children);
}

// On paper nothing can be unfolded or picked, so everything is laid out.
addEventListener("beforeprint", () => update({ printing: true }));
addEventListener("afterprint", () => update({ printing: false }));

// What is on show lives after the # of the address, so links, Back and reloading all work.
const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const query = (keys) => new URLSearchParams(Object.entries(keys).filter(([, value]) => value));
const link = (changes) => `#${query({ ...place(), ...changes })}`;

const count = (number) => number.toLocaleString("en");
const percent = (share) => `${100 * share}%`;
const pairName = (pair) => pair.join(" × ");
const samePair = (one, other) => Boolean(one && other) && one[0] === other[0] && one[1] === other[1];
const badge = (word) => word && h("span", { class: `badge ${word}` }, word.replace("_", " "));
const button = (label, onclick, props) => h("button", { type: "button", onclick, ...props }, label);
const hint = (...children) => h("p", { class: "hint" }, children);
const headings = (...names) => h("thead", {}, h("tr", {}, names.map((name) => h("th", {}, name))));

const card = (id, title, tools, ...children) =>
  h("section", { class: "card", id, "aria-labelledby": `${id}-title` },
    h("header", {}, h("h2", { id: `${id}-title`, tabindex: -1 }, title), h("div", { class: "tools" }, tools)),
    children);

const definitions = (terms) =>
  h("dl", { class: "terms" }, Object.entries(terms).map(([term, text]) => h("div", {}, h("dt", {}, term), " ", h("dd", {}, text))));

// Copies the `.pasted` text of its card. The clipboard's newer interface is missing from a page served over plain HTTP.
function copyButton(label) {
  function copy({ target }) {
    getSelection().selectAllChildren(target.closest(".card").querySelector(".pasted"));
    document.execCommand("copy");
  }
  return button(label, copy, { class: "quiet" });
}

const masthead = (brand, note) => h("header", { class: "masthead" }, brand, h("span", {}, note));

function saveAs(name, blob) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
