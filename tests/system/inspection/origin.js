// The upstream server of the inspection tests. Usage: origin.js DIRECTORY KIND=ADDRESS...
// It appends every request that it gets to DIRECTORY/seen, before it answers.
const crypto = require("crypto");
const fs = require("fs");
const http = require("http");
const http2 = require("http2");
const https = require("https");

const [directory, ...listeners] = process.argv.slice(2);
const tls = {
  key: fs.readFileSync(`${directory}/server.key`),
  cert: fs.readFileSync(`${directory}/server.pem`),
};
const note = (what) => fs.appendFileSync(`${directory}/seen`, JSON.stringify(what) + "\n");
const BLOCK = Buffer.alloc(65536, "x");
let held = [];
let pushed = 0;

function echo(request, response) {
  const hash = crypto.createHash("sha256");
  let length = 0;
  request.on("data", (data) => (hash.update(data), (length += data.length)));
  request.on("end", () => {
    const { method, url, httpVersion: version, headers, trailers } = request;
    const sha256 = hash.digest("hex");
    response.end(JSON.stringify({ method, url, version, headers, trailers, length, sha256 }));
  });
}

function push(response, blocks) {
  while (blocks-- > 0) {
    pushed += BLOCK.length;
    if (!response.write(BLOCK)) return response.once("drain", () => push(response, blocks));
  }
  response.end();
}

const routes = {
  blocks: (request, response, count) => ((pushed = 0), push(response, Number(count))),
  pushed: (request, response) => response.end(String(pushed)),
  // The second event is sent only once /release has been asked for.
  events(request, response) {
    response.setHeader("Content-Type", "text/event-stream");
    response.write("data: first\n\n");
    held.push(response);
  },
  release(request, response) {
    held.splice(0).forEach((each) => each.end("data: last\n\n"));
    response.end();
  },
  // Answers only once that many requests wait here together.
  gather(request, response, count) {
    if (held.push(response) == Number(count)) held.splice(0).forEach((each) => each.end("met\n"));
  },
  trailers(request, response) {
    response.write("body");
    response.addTrailers({ "x-sum": "42" });
    response.end();
  },
  status: (request, response, code) => (response.writeHead(Number(code)), response.end()),
  cut: (request, response) => response.write("part", () => request.socket.destroy()),
  raw: (request, response, hex) => request.socket.end(Buffer.from(hex, "hex")),
  file(request, response, ...names) {
    fs.readFile(`${directory}/files/${names.join("/")}`, (error, data) => {
      response.writeHead(error ? 404 : 200);
      response.end(data);
    });
  },
};

function serve(request, response) {
  const [, route, ...rest] = request.url.split("?")[0].split("/");
  note({ method: request.method, url: request.url });
  request.on("error", () => {});
  (Object.hasOwn(routes, route) ? routes[route] : echo)(request, response, ...rest);
}

// Greets, then echoes bytes: what follows the upgrade is of no concern to the inspector.
function upgrade(request, socket, first) {
  note({ method: request.method, url: request.url, upgrade: request.headers.upgrade });
  socket.on("error", () => {});
  if (request.url == "/decline") return socket.end("HTTP/1.1 426 No\r\nContent-Length: 0\r\n\r\n");
  socket.write("HTTP/1.1 101 Go\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\nhello");
  socket.write(first);
  socket.pipe(socket);
}

const kinds = {
  plain: () => http.createServer(serve).on("upgrade", upgrade),
  h1: () => https.createServer(tls, serve).on("upgrade", upgrade),
  h2: () => http2.createSecureServer({ ...tls, allowHTTP1: true }, serve),
};

Promise.all(
  listeners.map((listener) => {
    const [kind, address] = listener.split("=");
    const [host, port] = address.split(":");
    const where = port ? { host, port } : { path: address };
    return new Promise((resolve) => kinds[kind]().listen(where, resolve));
  }),
).then(() => console.log("ready"));
