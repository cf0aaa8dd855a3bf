"""Stands in for a full disk: PostgreSQL refuses every write, with the error that a full one gives."""

INSTALL = """
    CREATE TABLE disk AS SELECT false AS is_full;
    CREATE FUNCTION check_disk() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF (SELECT is_full FROM disk) THEN
            RAISE disk_full USING MESSAGE = 'could not extend file: No space left on device';
        END IF;
        RETURN NULL;
    END $$;
    DO $$ DECLARE name text; BEGIN
        FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'disk' LOOP
            EXECUTE format(
                'CREATE TRIGGER disk BEFORE INSERT OR UPDATE ON %I EXECUTE FUNCTION check_disk()', name
            );
        END LOOP;
    END $$
"""
FILL, FREE = "UPDATE disk SET is_full = true", "UPDATE disk SET is_full = false"
