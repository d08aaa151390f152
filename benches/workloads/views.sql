-- The join of orders.sql through the views of benches/inventory.toml, one of which hashes a name.
-- modes: simple
\set id random(1, 200000)
SELECT i.quantity, p.name, o.placed_on, c.name
FROM agent_api.order_items i
JOIN agent_api.products p ON p.id = i.product_id
JOIN agent_api.orders o ON o.id = i.order_id
JOIN agent_api.customers c ON c.id = o.customer_id
WHERE i.id = :id;
