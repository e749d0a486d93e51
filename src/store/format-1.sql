-- Paths are blobs, since they need not be UTF-8. Times are milliseconds since 1970.
CREATE TABLE projects (
    path BLOB PRIMARY KEY,
    -- The git folders of a worktree or submodule, separated by NUL.
    git_dirs BLOB NOT NULL
) STRICT;

CREATE TABLE conversations (
    id TEXT PRIMARY KEY,
    project BLOB NOT NULL
) STRICT;
CREATE INDEX conversations_by_project ON conversations (project);

CREATE TABLE events (
    number INTEGER PRIMARY KEY,
    conversation TEXT NOT NULL REFERENCES conversations,
    at INTEGER NOT NULL,
    -- The `type` of the JSON in `body`.
    kind TEXT NOT NULL,
    body TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_conversation ON events (conversation, kind);

CREATE TABLE masks (
    root BLOB NOT NULL,
    -- The name that made the file a mask, and where the file was last seen.
    origin BLOB NOT NULL,
    path BLOB NOT NULL,
    inode INTEGER NOT NULL,
    born INTEGER NOT NULL,
    PRIMARY KEY (root, inode, born)
) STRICT;
