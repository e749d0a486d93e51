-- Entries now hold attributes, so the next scan reads every file again.
DELETE FROM heads;

-- The top of the working tree in which the turn ran.
ALTER TABLE turns ADD COLUMN checkout BLOB;

-- As a JSON list: the turns whose changes it takes back whole, or gives back. They are marked when it finishes.
ALTER TABLE operations ADD COLUMN turns TEXT NOT NULL DEFAULT '[]';
UPDATE operations SET turns = json_array(turn) WHERE files;
-- Why its last try failed. An unfinished one without this was killed.
ALTER TABLE operations ADD COLUMN failure TEXT;

-- As a JSON list: the paths that its plans leave as they are.
ALTER TABLE operations ADD COLUMN left_out TEXT NOT NULL DEFAULT '[]';
-- Until one finishes, its summary only names it.
UPDATE operations SET summary = iif(reverses IS NULL, 'undid', 'redid') || ' “' || (SELECT title FROM turns WHERE id = turn) || '”' WHERE NOT finished;

-- What remains of a turn once a part of it is undone. These changes take the place of the turn's
-- own at their paths, from when the operation finishes until it is redone.
CREATE TABLE amendments (
    operation INTEGER NOT NULL,
    turn INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
    list BLOB NOT NULL
) STRICT;
CREATE INDEX amendments_by_turn ON amendments (turn);
