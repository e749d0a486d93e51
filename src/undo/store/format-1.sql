-- Paths are blobs. Entries and changes are encoded as in encoding.rs. Times are seconds since 1970.

-- Each is at most one chunk of a file, a file's list of chunks, or a folder's tree.
CREATE TABLE blobs (
    -- BLAKE3 of the bytes; `data` holds them compressed by zstd.
    hash BLOB NOT NULL UNIQUE,
    data BLOB NOT NULL
) STRICT;

-- The last snapshot of each root: only a cache for the next.
CREATE TABLE heads (root BLOB PRIMARY KEY, entry BLOB NOT NULL, at INTEGER NOT NULL) STRICT;

CREATE TABLE turns (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    project BLOB NOT NULL,
    conversation TEXT,
    number INTEGER NOT NULL,
    title TEXT NOT NULL,
    at INTEGER NOT NULL,
    -- Names a lock file, while the turn or one of its jobs runs.
    owner TEXT,
    undone INTEGER NOT NULL DEFAULT 0,
    -- The operation that took it out of its conversation.
    rewound_by INTEGER
) STRICT;
CREATE INDEX turns_by_project ON turns (project);

-- What a running turn has last seen of a root. After a kill, a call's changes are found from it.
CREATE TABLE bases (
    turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    root BLOB NOT NULL,
    entry BLOB NOT NULL,
    exposed INTEGER NOT NULL,
    PRIMARY KEY (turn, root)
) STRICT;

-- A row for each call that changed something, in order.
CREATE TABLE changes (turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE, list BLOB NOT NULL) STRICT;
CREATE INDEX changes_by_turn ON changes (turn);

-- Each undo and redo. Its steps are stored before the first is taken.
CREATE TABLE operations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    -- For a redo, the undo that it reverses.
    reverses INTEGER,
    files INTEGER NOT NULL,
    rewinds INTEGER NOT NULL,
    -- The conversation in which the user asked for it.
    asked_in TEXT,
    summary TEXT NOT NULL,
    steps BLOB NOT NULL,
    finished INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX operations_by_turn ON operations (turn);

CREATE TABLE collections (at INTEGER NOT NULL) STRICT;
