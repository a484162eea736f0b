/** @import {Visibility} from '../../sdk/src/index.js' */

/** Who may see a moment, in the shape of the form that chooses it. */
export class Audience {
  /** @type {'friends' | 'only' | 'except' | 'private'} */
  mode = 'friends';

  /** @param {Visibility | null} [visibility] */
  constructor(visibility) {
    this.users = new Set(visibility?.only ?? visibility?.except);
    if (visibility?.only) this.mode = this.users.size > 0 ? 'only' : 'private';
    else if (this.users.size > 0) this.mode = 'except';
  }

  /** @returns {Visibility | undefined} */
  get visibility() {
    const users = [...this.users];
    return { friends: undefined, only: { only: users }, except: { except: users }, private: { only: [] } }[this.mode];
  }
}
