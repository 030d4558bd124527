// Package http has the devices http-listen, http-poll and http-send. The files
// listen*.go and poll*.go belong to the first two. http-send starts in send.go,
// and http-poll makes its requests through it.
//
// # Goroutines
//
// Each bound port has one goroutine that runs its [net/http.Server], and the
// server has one for each connection. The first listener that runs on an address
// binds the port. The last one to stop closes the server and waits for its
// goroutine. http-send starts no goroutines, apart from those of its transport.
//
// # Locks
//
//   - ports.mu guards the map of ports, each port's listeners and binding, and
//     each listener's run. It is not locked while a request is handled.
//   - tokenSource.lock is locked during a request for an OAuth2 token, so that
//     all lanes share one request.
//
// # Invariants
//
//   - http-listen answers a message with a 2xx only after emit has accepted it.
//   - A request is counted in its run while ports.mu is locked, so Run returns
//     only after every request that it accepted has been answered.
//   - A token, and a signature's headers, are checked before the body is read.
//   - http-send redacts a partner's text before it shortens that text.
package http
