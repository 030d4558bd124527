package proxy

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Trusted lists the networks of the proxies whose X-Forwarded-For, -Proto and -Host headers count.
type Trusted []netip.Prefix

// ParseTrusted reads networks in CIDR notation, and single addresses.
func ParseTrusted(values []string) (Trusted, error) {
	var trusted Trusted
	for _, value := range values {
		value = strings.TrimSpace(value)
		if value == "" {
			continue
		}
		network, err := parseNetwork(value)
		if err != nil {
			return nil, fmt.Errorf("%.100q is not an address or a network, such as 10.0.0.7 or 10.0.0.0/24", value)
		}
		trusted = append(trusted, network)
	}
	return trusted, nil
}

func parseNetwork(text string) (netip.Prefix, error) {
	if address, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
		address = address.Unmap()
		return address.Prefix(address.BitLen())
	}
	network, err := netip.ParsePrefix(text)
	if err == nil && network.Addr().Is4In6() {
		const mappedBits = 96
		return network.Addr().Unmap().Prefix(network.Bits() - mappedBits)
	}
	return network, err
}

// Has reports whether an address is that of a trusted proxy.
func (t Trusted) Has(address netip.Addr) bool {
	return slices.ContainsFunc(t, func(network netip.Prefix) bool { return network.Contains(address) })
}

// A Client is the program that sent a request, perhaps through proxies.
type Client struct {
	// Address is the zero address if the request has none.
	Address netip.Addr
	// Forwarded is true if Address comes from a trusted proxy's header, and is not itself a trusted proxy. Any other
	// address may be that of a proxy, which many people share.
	Forwarded bool
	// HTTPS is true if the client's own connection has TLS.
	HTTPS bool
}

type clientKey struct{}

// WithClient returns a copy of r for which [ClientOf] returns client.
func WithClient(r *http.Request, client Client) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), clientKey{}, client))
}

// ClientOf returns the client that [Trusted.Resolve] found, or else the other end of the connection.
func ClientOf(r *http.Request) Client {
	if client, ok := r.Context().Value(clientKey{}).(Client); ok {
		return client
	}
	return Client{Address: parseAddress(r.RemoteAddr), HTTPS: r.TLS != nil}
}

// Resolve returns r with the client and the host that trusted proxies report. It leaves any other request as it is.
//
// Each proxy appends the address that it was called from. So the client is the last address that is not trusted, and
// whatever stands before it may be forged.
func (t Trusted) Resolve(r *http.Request) *http.Request {
	client := ClientOf(r)
	if !t.Has(client.Address) {
		return r
	}
	proxies := 0
	for _, entry := range slices.Backward(listHeader(r, "X-Forwarded-For")) {
		proxies++
		address := parseAddress(entry)
		if !address.IsValid() {
			break
		}
		client.Address = address
		if !t.Has(address) {
			client.Forwarded = true
			break
		}
	}
	if scheme := outermost(listHeader(r, "X-Forwarded-Proto"), proxies); scheme != "" {
		client.HTTPS = strings.EqualFold(scheme, "https")
	}
	r = WithClient(r, client)
	if host := outermost(listHeader(r, "X-Forwarded-Host"), proxies); host != "" && httpguts.ValidHostHeader(host) {
		r.Host = host
	}
	return r
}

// listHeader returns the entries of a comma-separated header, which may be repeated.
func listHeader(r *http.Request, name string) (entries []string) {
	for _, line := range r.Header.Values(name) {
		for entry := range strings.SplitSeq(line, ",") {
			entry = strings.TrimSpace(entry)
			if entry != "" {
				entries = append(entries, entry)
			}
		}
	}
	return entries
}

// outermost returns the entry that the first of a number of trusted proxies wrote. Some proxies append to the header,
// and others replace it or pass it on.
func outermost(entries []string, proxies int) string {
	if len(entries) == 0 {
		return ""
	}
	written := min(max(proxies, 1), len(entries))
	return entries[len(entries)-written]
}

// parseAddress reads an address, with or without a port. It returns the zero address for anything else.
func parseAddress(text string) netip.Addr {
	if withPort, err := netip.ParseAddrPort(text); err == nil {
		return withPort.Addr().Unmap().WithZone("")
	}
	address, _ := netip.ParseAddr(strings.Trim(text, "[]"))
	return address.Unmap().WithZone("")
}
