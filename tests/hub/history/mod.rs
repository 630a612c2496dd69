//! What fleetgate reads live: it does not grow with a hub's history, and a failed read lets nothing by.
