package sso

import (
	"maps"
	"slices"
)

// claims are what the provider says about a user. A claim in an object has its path as its name, such as
// realm_access.roles.
type claims map[string]any

// add takes the claims of one token or response, except those that c has already.
func (c claims) add(source map[string]any) {
	// An address and its verification count only together.
	if _, has := c[verifiedEmail]; !has && isTrue(source["email_verified"]) && source["email"] != nil {
		c[verifiedEmail] = source["email"]
	}
	c.addObject("", source)
}

// verifiedEmail is the key of an e-mail address that the provider has verified. No claim can have it as its name,
// since it is not valid UTF-8.
const verifiedEmail = "\xffemail"

// isTrue also accepts a string, which Amazon Cognito sends.
func isTrue(value any) bool { return value == true || value == "true" }

// addObject adds plain values first, so a name that contains dots wins over an equal path.
func (c claims) addObject(prefix string, object map[string]any) {
	var nested []string
	for name, value := range object {
		_, isObject := value.(map[string]any)
		if isObject {
			nested = append(nested, name)
		} else if value != nil && c[prefix+name] == nil {
			c[prefix+name] = value
		}
	}
	slices.Sort(nested)
	for _, name := range nested {
		c.addObject(prefix+name+".", object[name].(map[string]any))
	}
}

// values returns the strings of a role claim, which is a list or a single value.
func (c claims) values(name string) (values []string, found bool) {
	// At some providers anyone can type any address into their profile.
	if name == "email" {
		name = verifiedEmail
	}
	claim, found := c[name]
	list, isList := claim.([]any)
	if !isList {
		list = []any{claim}
	}
	for _, item := range list {
		if text, ok := item.(string); ok {
			values = append(values, text)
		}
	}
	return values, found
}

// hasAll reports whether every one of some role claims has arrived.
func (c claims) hasAll(names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool {
		_, found := c.values(name)
		return !found
	})
}

// isWithheld reports whether the provider says that a claim exists but is not included. Microsoft Entra ID does so
// when a user has too many groups for a token.
func (c claims) isWithheld(name string) bool {
	isAnnounced := c["_claim_names."+name] != nil || name == "groups" && isTrue(c["hasgroups"])
	return isAnnounced && c[name] == nil
}

// userNames returns what the user might be called, the best first.
func (c claims) userNames() (names []string) {
	for _, claim := range []string{"preferred_username", "email", "upn", "name"} {
		if name, _ := c[claim].(string); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// protocolClaims describe a token, and say nothing about its user.
var protocolClaims = []string{
	"acr", "aio", "amr", "at_hash", "aud", "auth_time", "azp", "c_hash", "exp", "iat", "iss", "jti", "nbf", "nonce", "rh", "session_state",
	"sid", "typ", "uti", "ver", verifiedEmail,
}

// names returns the names of the claims about the user, in order.
func (c claims) names() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c)), func(name string) bool { return slices.Contains(protocolClaims, name) })
}
