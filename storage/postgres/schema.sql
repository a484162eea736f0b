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
CREATE TABLE @.settings (format int NOT NULL, shards int NOT NULL, incarnation bigint NOT NULL);

CREATE FUNCTION @.incarnation() RETURNS bigint STABLE
RETURN (date_part('epoch', pg_postmaster_start_time()) * 1000000)::bigint # (pg_relation_filenode('@.rows')::bigint << 31);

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

-- commit reports whether the writer still holds its fences, and writes only if so. The locks make a claim wait until
-- this commit can be read. The first fence's stamp counts the commits, so none is made on top of one that was lost.
CREATE FUNCTION @.commit(
  fences text[], writers text[], last_stamp bigint, claimed_in bigint, lows bytea[], highs bytea[], deleted bytea[], keys bytea[], vals bytea[]
) RETURNS boolean LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
  gone bytea;
  held bigint;
BEGIN
  PERFORM FROM @.journal WHERE id = ANY (fences) AND writer = ANY (writers) FOR NO KEY UPDATE;
  GET DIAGNOSTICS held = ROW_COUNT;
  IF held <> cardinality(fences) OR claimed_in <> @.incarnation() THEN
    RETURN false;
  END IF;
  UPDATE @.journal SET stamp = stamp + 1 WHERE id = fences[1] AND stamp = last_stamp;
  IF NOT FOUND THEN
    RETURN false;
  END IF;
  FOR i IN 1 .. coalesce(cardinality(lows), 0) LOOP
    DELETE FROM @.rows WHERE head BETWEEN @.head(lows[i]) AND @.head(highs[i]) AND head || tail >= lows[i] AND head || tail < highs[i];
  END LOOP;
  FOREACH gone IN ARRAY coalesce(deleted, '{}') LOOP
    DELETE FROM @.rows WHERE head = @.head(gone) AND digest = @.digest(gone);
  END LOOP;
  INSERT INTO @.rows SELECT @.head(key), @.digest(key), @.tail(key), val FROM unnest(keys, vals) put (key, val)
    ON CONFLICT (head, digest) DO UPDATE SET value = excluded.value;
  RETURN true;
END $$;
