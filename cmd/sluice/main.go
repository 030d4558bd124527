// Command sluice runs channels of messages through durable queues on PostgreSQL.
package main

import "github.com/sluice-engine/sluice"

func main() { sluice.Main() }
