package auth

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	flowCookiePrefix = "sluice_oidc_"
	// flowCookiePath covers the start of a single sign-on and its callback.
	flowCookiePath = "/sign-in/oidc"
	flowLifetime   = 10 * time.Minute
	// maxFlowBytes limits the cookies of unfinished sign-ins together. By default nginx refuses a header above 8 KB.
	maxFlowBytes = 4000
)

func flowCookieName(state string) string {
	digest := Digest(state)
	return fmt.Sprintf("%s%x", flowCookiePrefix, digest[:8])
}

// StoreFlow keeps a value in the browser during one single sign-on. Each state has its own cookie, so that several tabs
// can sign in at once. The oldest cookies are removed if there are too many.
func StoreFlow(w http.ResponseWriter, r *http.Request, state, value string) {
	name := flowCookieName(state)
	setCookie(w, r, name, flowCookiePath, value, flowLifetime)
	size := len(name) + len(value)
	// Browsers send the oldest cookie first.
	for _, cookie := range slices.Backward(r.Cookies()) {
		if !strings.HasPrefix(cookie.Name, flowCookiePrefix) {
			continue
		}
		size += len(cookie.Name) + len(cookie.Value)
		if size > maxFlowBytes {
			setCookie(w, r, cookie.Name, flowCookiePath, "", -time.Second)
		}
	}
}

// TakeFlow returns the value that [StoreFlow] stored for a state, or "", and removes it from the browser.
func TakeFlow(w http.ResponseWriter, r *http.Request, state string) string {
	name := flowCookieName(state)
	setCookie(w, r, name, flowCookiePath, "", -time.Second)
	return cookieValue(r, name)
}
