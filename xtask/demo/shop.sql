CREATE TYPE order_state AS ENUM ('placed', 'packed', 'sent');
CREATE TABLE product (sku text PRIMARY KEY, name text NOT NULL, price numeric(8, 2), tags text[]);
CREATE TABLE orders (id int PRIMARY KEY, sku text REFERENCES product, quantity int, state order_state, placed date);

INSERT INTO product VALUES ('OAR-2', 'Ash oar, 2 m', 48.50, '{wood,pair}'), ('ROPE-9', 'Mooring rope', 12.00, NULL);
INSERT INTO orders VALUES (1, 'OAR-2', 2, 'placed', '2025-03-04'), (2, 'ROPE-9', 1, 'placed', '2025-03-05');
