const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export const rounded = (value) => threeDigits.format(value);

export const duration = (seconds) =>
  seconds < 1 ? `${rounded(seconds * 1000)} ms` : `${rounded(seconds)} s`;

export const tokenRate = (perSecond) => `${rounded(perSecond)} tokens/s`;

export const percentage = (share) => `${rounded(share * 100)}%`;

export const count = (value) => value.toLocaleString("en");
