// Package plan compares channel files with the stored and the running channels, and finds
// what a start or a reload would put at risk. Only [Plan.Save] changes anything.
package plan
