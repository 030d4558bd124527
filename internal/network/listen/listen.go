// Package listen has what the sources that listen on a TCP port share.
package listen

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
)

// Advice says how to write an address. example is a port.
func Advice(example int) string {
	return fmt.Sprintf("write HOST:PORT with a port from 1 to 65535, such as 127.0.0.1:%d, or :%[1]d for every interface", example)
}

// Canonical converts the common spellings of one address to the same form.
func Canonical(address string) (string, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return "", err
	}
	number, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || number == 0 {
		return "", errors.New("the port must be from 1 to 65535")
	}
	ip, _ := netip.ParseAddr(host) // zero for a host name
	if ip.IsUnspecified() {
		host = ""
	} else if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}

// Overlap reports whether two canonical addresses cannot both be bound.
func Overlap(a, b string) bool {
	// An address that begins with ":" means every interface.
	covers := func(a, b string) bool { return strings.HasPrefix(a, ":") && strings.HasSuffix(b, a) }
	return a == b || covers(a, b) || covers(b, a)
}

// Bind listens on an address. Its connections have TCP keep-alive.
func Bind(address string) (net.Listener, error) {
	socket, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s: the port is in use; stop what is using it, or choose another in listen", address)
	} else if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, errors.Unwrap(err))
	}
	return socket, nil
}
