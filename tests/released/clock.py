"""Sets a world's time, and its PostgreSQL database's with it."""

import psycopg

# Write transactions read `clock_timestamp()`. With pg_catalog last in the search path, they find this one.
SHADOW = """
CREATE SCHEMA test_clock;
CREATE TABLE test_clock.shift AS SELECT interval '0' AS ahead;
CREATE FUNCTION test_clock.clock_timestamp() RETURNS timestamptz LANGUAGE sql VOLATILE
    AS 'SELECT pg_catalog.clock_timestamp() + ahead FROM test_clock.shift';
ALTER DATABASE {name} SET search_path = public, test_clock, pg_catalog;
"""


def shadow_database_clock(url):
    with psycopg.connect(url) as connection:
        connection.execute(SHADOW.format(name=connection.info.dbname))


def set_time(world, url, moment):
    world.skip(seconds=(moment - world.clock.now()).total_seconds())
    if url.startswith("postgresql"):
        with psycopg.connect(url) as connection:
            update = "UPDATE test_clock.shift SET ahead = %s - pg_catalog.clock_timestamp()"
            connection.execute(update, [world.clock.now()])
