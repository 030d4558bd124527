// Package inspect answers questions: the status of channels and queues, why a message
// waits, traces, searches and exports. It changes nothing.
//
// Everything that it returns is redacted for a role. redact.go has all of those rules.
package inspect
