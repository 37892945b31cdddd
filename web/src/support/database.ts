import { createStore, type UseStore } from "idb-keyval";

/** A store in IndexedDB. Each use closes its connection, since an open one would block any tab's deletion or upgrade. */
export const storeIn =
  (database: string, name: string): UseStore =>
  (mode, use) =>
    createStore(database, name)(mode, (store) => {
      // This waits for the transaction to end.
      store.transaction.db.close();
      return use(store);
    });

/** Gives nothing where storage is full or turned off. */
export async function ifStorageWorks<T>(work: () => Promise<T>): Promise<T | undefined> {
  try {
    return await work();
  } catch {
    return undefined;
  }
}
