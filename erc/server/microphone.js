// Streams the microphone to the server's WebSocket.

const REFUSALS = {
  NotAllowedError: "The browser may not use the microphone. Allow it for this site, and try again.",
  NotFoundError: "The browser finds no microphone.",
};

// Resolves once the last turn has come, after `stopped` is aborted. `onMessage` gets each of the server's messages.
export async function listen({ token, stopped, onMessage, onLevel }) {
  if (!navigator.mediaDevices) throw new Error("A browser offers the microphone only at localhost or over HTTPS.");
  const context = new AudioContext();
  let microphone;
  const release = () => microphone?.getTracks().forEach((track) => track.stop());
  try {
    // The browser's filters would flatten the loudness that tone is heard from.
    const audio = { autoGainControl: false, noiseSuppression: false };
    microphone = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
      throw new Error(REFUSALS[error.name] ?? `The microphone cannot be opened: ${error.message}`);
    });
    await context.audioWorklet.addModule("static/samples.js");
    if (stopped.aborted) return;
    const samples = new AudioWorkletNode(context, "samples", { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" });
    const address = new URL(`v1/listen?sampling_rate=${context.sampleRate}`, location.href.replace(/^http/, "ws"));
    const socket = new WebSocket(address, token ? ["bearer", encodeURIComponent(token).replace(/[()]/g, escape)] : []);

    // What is said while the models load waits in the socket, so no word is lost.
    socket.onopen = () => context.createMediaStreamSource(microphone).connect(samples);
    samples.port.onmessage = ({ data }) => {
      if (socket.readyState === WebSocket.OPEN) socket.send(data);
      onLevel(Math.sqrt(Math.max(...data) / 32767));
    };
    stopped.onabort = microphone.getTracks()[0].onended = () => {
      samples.port.onmessage = null;
      release();
      if (socket.readyState === WebSocket.OPEN) socket.send("close");
      else socket.close();
    };
    await new Promise((resolve, reject) => {
      socket.onmessage = ({ data }) => {
        const message = JSON.parse(data);
        if (message.type === "error") reject(new Error(message.error));
        else if (message.type === "closed") resolve();
        else onMessage(message);
      };
      socket.onclose = () => (stopped.aborted ? resolve() : reject(new Error("The connection to the server was lost.")));
    });
  } finally {
    release();
    context.close();
  }
}
