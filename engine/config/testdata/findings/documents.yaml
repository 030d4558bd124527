name: one
devices: []
---
name: two
