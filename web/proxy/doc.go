// Package proxy lets the server work behind a reverse proxy: under a path prefix, and with the client's address,
// scheme and host taken from the proxy's headers.
//
// Handlers and templates know nothing of the prefix. They use paths that begin at the root. [BasePath] removes the
// prefix from each request, and adds it to the links, redirects and cookies of each response.
package proxy
