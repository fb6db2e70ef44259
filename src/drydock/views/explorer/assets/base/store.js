// The page's data. A part is unpacked when it is first shown, and only the latest few are kept.

const MAX_UNPACKED = 48;

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

const store = {
  source: null,
  index: null,
  connection: "open", // or "lost", or "replaced" by another watch
  unpacked: new Map(),

  open(source) {
    this.source = source;
    this.index = JSON.parse(source.getElementById("index").textContent);
  },

  part(key) {
    const part = this.unpacked.get(key) ?? this.packed(key).then(unpack);
    this.unpacked.delete(key);
    this.unpacked.set(key, part);
    if (this.unpacked.size > MAX_UNPACKED) this.unpacked.delete(this.unpacked.keys().next().value);
    return part;
  },

  // The parts follow the script, so that the page opens while the browser is still reading them.
  async packed(key) {
    const { source } = this;
    while (source.readyState === "loading" && !source.getElementById(`p${key}`)?.nextSibling) await pause(10);
    return source.getElementById(`p${key}`).textContent;
  },

  // Under --watch, the server holds each request until it has a newer page. A later watch has another address.
  async follow(onPage, onConnection) {
    while (this.connection !== "replaced") {
      const [earlier, before] = [this.index, this.connection];
      try {
        const reply = await fetch(location.pathname, { headers: { "If-None-Match": this.index.version } });
        this.connection = { 200: "open", 304: "open", 404: "replaced" }[reply.status] ?? "lost";
        if (reply.status === 200) this.open(new DOMParser().parseFromString(await reply.text(), "text/html"));
      } catch {
        this.connection = "lost";
      }
      if (this.index !== earlier) await onPage(earlier);
      else if (this.connection !== before) await onConnection();
      if (this.connection === "lost") await pause(1000);
    }
  },
};

function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}
