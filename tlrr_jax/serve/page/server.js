// Talks to the app. Every failure becomes an Error whose message can be shown as it is.

const UNREACHABLE = "The app does not answer. Start it again, and this page will go on.";
// A browser keeps six connections to a host. Stills must leave some to searching and playing.
const STILLS_AT_ONCE = 3;

export const address = (path, values) => `${path}?${new URLSearchParams(values)}`;

export async function request(path, options) {
  const response = await fetch(path, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error(UNREACHABLE);
  });
  if (response.ok) return response;
  if (response.status === 413) throw new Error("That is too large: the limit is 32 MiB.");
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error ?? "Something went wrong in the app. Its terminal says what.");
}

const send = (path, body) =>
  request(path, { method: "POST", body: body instanceof Blob ? body : JSON.stringify(body) });

export const get = async (path) => (await request(path)).json();
export const post = async (path, body = {}) => (await send(path, body)).json();

export async function download(path, body) {
  const response = await send(path, body);
  const link = document.createElement("a");
  link.download = decodeURIComponent(response.headers.get("content-disposition").split("''")[1]);
  link.href = URL.createObjectURL(await response.blob());
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  return link.download;
}

const waiting = [];
let loading = 0;

function loadStills() {
  while (loading < STILLS_AT_ONCE && waiting.length) {
    const image = waiting.shift();
    if (!image.isConnected) continue;
    loading += 1;
    image.onload = image.onerror = ({ type }) => {
      image.classList.add(type === "load" ? "loaded" : "failed");
      loading -= 1;
      loadStills();
    };
    image.src = image.dataset.source;
  }
}

const inSight = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      inSight.unobserve(target);
      waiting.push(target);
    }
    loadStills();
  },
  { rootMargin: "300px" },
);

/** An image of a video's frame, which loads once it is nearly in sight. */
export function still({ id, fingerprint }, time) {
  const image = Object.assign(new Image(), { alt: "", draggable: false, className: "still" });
  image.dataset.source = address("/media/still", { video: id, time: time.toFixed(2), fingerprint });
  inSight.observe(image);
  return image;
}
