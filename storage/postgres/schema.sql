-- A key is split where an index could hold no more of it. The digest stands for the tail in the index, and both
-- are empty for nearly all keys.
--
-- The room left in each page lets a row be rewritten in place, without a new entry in the index. Vacuum starts
-- at a fiftieth of the table, where PostgreSQL's default is a fifth, and may work ten times as fast.
CREATE TABLE @.rows (
  head bytea NOT NULL, digest bytea NOT NULL, tail bytea NOT NULL, value bytea NOT NULL, PRIMARY KEY (head, digest)
) WITH (
  fillfactor = 85, autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 1000,
  autovacuum_vacuum_cost_limit = 2000, vacuum_truncate = false
);
CREATE TABLE @.journal (id text PRIMARY KEY, writer text NOT NULL, stamp bigint NOT NULL, entry bytea) WITH (fillfactor = 20);
CREATE TABLE @.nodes (id text PRIMARY KEY, record bytea NOT NULL, expires timestamptz) WITH (fillfactor = 20);
CREATE TABLE @.settings (format int NOT NULL, shards int NOT NULL, epoch bigint NOT NULL, wal_timeline text NOT NULL, beats bigint NOT NULL);

CREATE FUNCTION @.head(key bytea) RETURNS bytea IMMUTABLE RETURN substr(key, 1, 2000);
CREATE FUNCTION @.tail(key bytea) RETURNS bytea IMMUTABLE RETURN substr(key, 2001);
CREATE FUNCTION @.digest(key bytea) RETURNS bytea IMMUTABLE RETURN CASE WHEN length(key) > 2000 THEN sha256(key) ELSE '' END;

-- Each function below plans once for a connection. Its settings keep it to the index even if the table was empty then.

CREATE FUNCTION @.get(keys bytea[]) RETURNS bytea[] LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
BEGIN
  RETURN ARRAY(SELECT (SELECT value FROM @.rows WHERE head = @.head(key) AND digest = @.digest(key)) FROM unnest(keys) key);
END $$;

-- Rows with the same head come in no order, so all of them are returned and the caller sorts.
CREATE FUNCTION @.scan(low bytea, high bytea, reversed boolean, most bigint) RETURNS TABLE (k bytea, v bytea) LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
BEGIN
  IF reversed THEN
    RETURN QUERY SELECT head || tail, value FROM @.rows
      WHERE head BETWEEN @.head(low) AND @.head(high) AND head || tail >= low AND head || tail < high
      ORDER BY head DESC FETCH FIRST (most) ROWS WITH TIES;
  ELSE
    RETURN QUERY SELECT head || tail, value FROM @.rows
      WHERE head BETWEEN @.head(low) AND @.head(high) AND head || tail >= low AND head || tail < high
      ORDER BY head FETCH FIRST (most) ROWS WITH TIES;
  END IF;
END $$;

-- write_rows returns the stamp that it found in the first fence, or null if any fence has another writer or the WAL
-- timeline has changed, which behind a pooler no new connection would show. It writes only if that stamp is the expected one.
-- The locks make a claim wait until this commit can be read.
CREATE FUNCTION @.write_rows(fences text[], writers text[], expected bigint, lows bytea[], highs bytea[], deleted bytea[], keys bytea[], vals bytea[])
RETURNS bigint LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
  stored bigint;
  gone bytea;
BEGIN
  SELECT max(stamp) FILTER (WHERE id = fences[1]) INTO stored
    FROM (SELECT id, stamp FROM @.journal WHERE id = ANY (fences) AND writer = ANY (writers) FOR NO KEY UPDATE) held
    HAVING count(*) = cardinality(fences) AND (SELECT wal_timeline FROM @.settings) = left(pg_walfile_name(pg_current_wal_lsn()), 8);
  IF stored IS DISTINCT FROM expected THEN
    RETURN stored;
  END IF;
  UPDATE @.journal SET stamp = stamp + 1 WHERE id = fences[1];
  FOR i IN 1 .. coalesce(cardinality(lows), 0) LOOP
    DELETE FROM @.rows WHERE head BETWEEN @.head(lows[i]) AND @.head(highs[i]) AND head || tail >= lows[i] AND head || tail < highs[i];
  END LOOP;
  FOREACH gone IN ARRAY coalesce(deleted, '{}') LOOP
    DELETE FROM @.rows WHERE head = @.head(gone) AND digest = @.digest(gone);
  END LOOP;
  INSERT INTO @.rows SELECT @.head(key), @.digest(key), @.tail(key), val FROM unnest(keys, vals) put (key, val)
    ON CONFLICT (head, digest) DO UPDATE SET value = excluded.value;
  RETURN stored;
END $$;
