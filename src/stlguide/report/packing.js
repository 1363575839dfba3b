// The numbers that packing.py sends, and their text.
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** The series of packing.py. At a sample that others follow unseen, `low` and `high` span those. */
async function unpack(data) {
  const text = atob(data.bytes);
  const zipped = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) zipped[i] = text.charCodeAt(i);
  const stream = new Blob([zipped]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  let start = 0;
  const arrays = data.series.map(({ length, decimals }) => {
    const numbers = new Float64Array(length);
    const own = new Uint8Array(numbers.buffer);
    for (let byte = 0; byte < 8; byte++) {
      for (let i = 0; i < length; i++) own[8 * i + byte] = bytes[start++];
    }
    const scale = 10 ** decimals;
    for (let i = 0, sum = 0; decimals !== null && i < length; i++)
      numbers[i] = (sum += numbers[i]) / scale;
    return numbers;
  });
  const samples = arrays[data.samples];
  const gaps = [...samples.keys()].filter((i) => samples[i + 1] - samples[i] > 1);
  return arrays.map((numbers) => {
    const values = numbers.subarray(0, samples.length);
    const side = (which) => {
      if (numbers.length === values.length) return values;
      const filled = values.slice();
      gaps.forEach((i, gap) => (filled[i] = numbers[values.length + which * gaps.length + gap]));
      return filled;
    };
    return { values, low: side(0), high: side(1) };
  });
}

function rounded(value, digits) {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "unknown" : value > 0 ? "inf" : "-inf";
  const whole = Math.abs(value) >= 10 ** digits - 1 && Math.abs(value) < 1e15;
  return whole ? value.toFixed(0) : String(Number(value.toPrecision(digits)));
}

function exactly(value, digits) {
  const single = Math.abs(value) < 1e7 && Math.fround(value) === value;
  const own = single && [6, 7, 8, 9].find((few) => Math.fround(value.toPrecision(few)) === value);
  return rounded(value, Math.min(own || digits, digits));
}

/** The index of the nearest of some rising numbers. */
function nearest(numbers, wanted) {
  let [low, high] = [0, numbers.length - 1];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (numbers[middle] < wanted) low = middle;
    else high = middle;
  }
  return wanted - numbers[low] <= numbers[high] - wanted ? low : high;
}
