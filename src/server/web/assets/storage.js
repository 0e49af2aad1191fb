/**
 * A JSON value in "localStorage" or "sessionStorage". A browser may forbid these or run out of
 * room, and the page then works without remembering.
 */
export class Stored {
  #area;
  #key;

  constructor(area, name) {
    this.#area = area;
    // One host may have several servers, each under its own root path.
    this.#key = `tokenmill:${location.pathname}:${name}`;
  }

  load(fallback) {
    try {
      return JSON.parse(window[this.#area].getItem(this.#key)) ?? fallback;
    } catch {
      return fallback;
    }
  }

  save(value) {
    try {
      window[this.#area].setItem(this.#key, JSON.stringify(value));
    } catch (error) {
      console.warn(`${this.#key} was not saved`, error);
    }
  }
}
