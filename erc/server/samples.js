// An audio worklet that hands the microphone's samples to the page as 16-bit integers, 50 ms at a time.
registerProcessor("samples", class extends AudioWorkletProcessor {
  chunk = new Int16Array(Math.round(sampleRate / 20));
  filled = 0;

  process([[samples = []]]) {
    for (const sample of samples) {
      this.chunk[this.filled++] = Math.max(-1, Math.min(sample, 1)) * 32767;
      if (this.filled === this.chunk.length) {
        this.port.postMessage(this.chunk);
        this.filled = 0;
      }
    }
    return true;
  }
});
