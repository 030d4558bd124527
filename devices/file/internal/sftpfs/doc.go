// Package sftpfs is a [filesys.Remote] on an SFTP server.
//
// # Invariants
//
//   - No credentials are sent before the server's host key is checked.
//   - After a refused host key or login, no new connection is made until a backoff has passed.
//   - Every request runs in connection.call. It closes the connection if its context ends or the
//     server is silent for too long, and that ends all requests on the connection.
//
// # Goroutines
//
// Each connection has the goroutines of its SSH and SFTP clients, and one that waits for the SFTP
// client to end and then closes the socket. connection.close waits for that one. Each call starts
// one more, which applies the time limits, and waits for it.
//
// # Locks
//
//   - System.lock guards the connection and the backoff. It is locked during a login.
//   - interruptedTries.mu guards its map. Nothing else is locked with it.
package sftpfs
