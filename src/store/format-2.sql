-- Where files came from, so that masks and floors can go by origin.

-- Content that commands wrote or could already read, at a path with a mask's name.
CREATE TABLE plain_contents (
    path BLOB NOT NULL,
    digest BLOB NOT NULL,
    PRIMARY KEY (path, digest)
) STRICT;

-- Masks that were once opened for programs. Their secret values stay out of all later output.
CREATE TABLE opened_masks (path BLOB PRIMARY KEY) STRICT;

-- What refs have pointed to, in the order in which it was first seen. A repository is its common git folder.
CREATE TABLE git_tips (
    number INTEGER PRIMARY KEY,
    repository BLOB NOT NULL,
    id TEXT NOT NULL,
    -- Whose it is, as a `TipOrigin`.
    origin INTEGER NOT NULL,
    UNIQUE (repository, id)
) STRICT;

-- What a floor held before git changed it for a command.
CREATE TABLE floor_versions (
    number INTEGER PRIMARY KEY,
    repository BLOB NOT NULL,
    name BLOB NOT NULL,
    content BLOB NOT NULL
) STRICT;
CREATE INDEX floor_versions_by_name ON floor_versions (repository, name);

-- Remotes that a command added, and that are therefore not the user's.
CREATE TABLE added_remotes (
    repository BLOB NOT NULL,
    url TEXT NOT NULL,
    PRIMARY KEY (repository, url)
) STRICT;
