"""A web project with orders in PostgreSQL, and a count of visits in Redis."""

import os

import flask
import psycopg
import redis

app = flask.Flask(__name__)


@app.post("/orders/<item>")
def order(item):
    with psycopg.connect(os.environ["DATABASE_URL"]) as database:
        database.execute("create table if not exists orders (item text)")
        database.execute("insert into orders values (%s)", [item])
        items = [row[0] for row in database.execute("select item from orders")]
    return {"orders": items, "visits": redis.Redis("cache").incr("visits")}
