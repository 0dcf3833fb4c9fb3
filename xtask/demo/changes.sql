INSERT INTO orders VALUES (3, 'ROPE-9', 4, 'placed', '2025-03-06');
UPDATE orders SET state = 'sent' WHERE id = 1;
DELETE FROM orders WHERE id = 2;
UPDATE product SET price = 52.00 WHERE sku = 'OAR-2';
