package auth

import (
	"net/http"
	"net/url"
	"time"
)

const (
	noticeCookie   = "notice"
	noticeLifetime = 30 * time.Second
)

// SetNotice has the browser's next page show a text. It is for a response that redirects. Never pass it content or a secret.
func SetNotice(w http.ResponseWriter, r *http.Request, text string) {
	SetCookie(w, r, noticeCookie, url.QueryEscape(text), noticeLifetime)
}

// TakeNotice returns and removes the text of [SetNotice], or returns "".
func TakeNotice(w http.ResponseWriter, r *http.Request) string {
	escaped := cookieValue(r, cookieName(r, noticeCookie))
	if escaped == "" {
		return ""
	}
	SetCookie(w, r, noticeCookie, "", -time.Second)
	text, _ := url.QueryUnescape(escaped) // a damaged cookie gives no notice
	return text
}
