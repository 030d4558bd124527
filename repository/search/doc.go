// Package search reads messages and the state of queues for people: lists, searches, traces and replays.
// It writes nothing.
package search
