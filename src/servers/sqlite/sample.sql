-- Invented data, for a first run.

CREATE TABLE users (id INTEGER PRIMARY KEY, username TEXT COLLATE NOCASE NOT NULL UNIQUE, email TEXT NOT NULL);
INSERT INTO users (username, email) VALUES
    ('frodo', 'frodo@example.org'),
    ('sam', 'sam@example.org'),
    ('eowyn', 'eowyn@example.org');

CREATE TABLE stock (id INTEGER PRIMARY KEY, item TEXT COLLATE NOCASE NOT NULL, quantity INTEGER NOT NULL, price REAL NOT NULL);
INSERT INTO stock (item, quantity, price) VALUES
    ('oat biscuits', 120, 1.5),
    ('black tea', 45, 3.25),
    ('rope', 8, 12.0),
    ('lantern', 0, 19.9);

CREATE TABLE students (id INTEGER PRIMARY KEY, name TEXT COLLATE NOCASE NOT NULL, age INTEGER, enrollment_date TEXT);
INSERT INTO students (name, age, enrollment_date) VALUES
    ('Merry', 21, '2025-09-01'),
    ('Pippin', 19, '2026-09-01'),
    ('Rosie', 22, '2024-09-02'),
    ('Faramir', 24, '2023-09-04');

CREATE TABLE memes (id INTEGER PRIMARY KEY, url TEXT NOT NULL, description TEXT);
INSERT INTO memes (url, description) VALUES
    ('https://example.org/memes/boromir.png', 'Boromir explains that one does not simply walk into Mordor'),
    ('https://example.org/memes/fine.png', 'A dog in a burning room says that this is fine'),
    ('https://example.org/memes/breakfast.png', 'Pippin asks about second breakfast');
