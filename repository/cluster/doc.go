// Package cluster stores what the nodes share: which nodes are live, which one owns each queue,
// and which channels exist or are halted.
package cluster
