package sso

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/internal/record/account"
)

// role returns the highest role that the claims give, or "".
func (s Settings) role(c claims) (highest account.Role) {
	for _, role := range account.Roles() {
		for _, claim := range s.RoleClaims {
			values, _ := c.values(claim)
			for _, wanted := range s.RoleValues[role] {
				if slices.ContainsFunc(values, func(value string) bool { return matches(claim, value, wanted) }) {
					highest = role
				}
			}
		}
	}
	return highest
}

// matches reports whether a claim's value is the one that the settings name.
func matches(claim, value, wanted string) bool {
	switch {
	case wanted == "":
		return false
	case claim == "email":
		return equalFoldASCII(value, wanted)
	case dnPart.MatchString(wanted):
		return equalFoldASCII(dnSeparator.ReplaceAllString(value, ",$1"), dnSeparator.ReplaceAllString(wanted, ",$1"))
	}
	// Keycloak sends a group as its path. The last part alone does not match, since subgroups can share a name.
	return value == wanted || value == "/"+wanted
}

// equalFoldASCII ignores letter case, but does not take the Kelvin sign for a k, as [strings.EqualFold] alone does.
func equalFoldASCII(a, b string) bool { return len(a) == len(b) && strings.EqualFold(a, b) }

// explainNoRole says why the claims give no role. unusedScopes are those that the provider offers and that were not
// requested.
func (s Settings) explainNoRole(c claims, unusedScopes []string) string {
	var causes []string
	for _, claim := range s.RoleClaims {
		causes = append(causes, explainClaim(c, claim, unusedScopes))
	}
	return fmt.Sprintf("%s. These claims arrived: %s", strings.Join(causes, "; "), shortList("%.100s", c.names()))
}

func explainClaim(c claims, claim string, unusedScopes []string) string {
	values, found := c.values(claim)
	switch {
	case len(values) > 0:
		return fmt.Sprintf("the claim %q has only %s", claim, shortList("%.200q", values))
	case found:
		return fmt.Sprintf("the claim %q has no values in text", claim)
	case c.isWithheld(claim):
		return fmt.Sprintf("the claim %q is missing, because the user has too many groups for a token (group overage); "+
			"let the provider send only this application's groups, or use app roles and --oidc-role-claim roles", claim)
	case claim == "email" && c["email"] != nil:
		return `the claim "email" does not count, because "email_verified" is missing or false`
	case slices.Contains(unusedScopes, claim):
		return fmt.Sprintf("the claim %q is missing; the provider has a scope of that name, which --oidc-scopes does not ask for", claim)
	}
	return fmt.Sprintf("the claim %q is missing", claim)
}

// shortList formats the first items of a list.
func shortList(format string, items []string) string {
	const limit = 30
	var shown []string
	for _, item := range items[:min(len(items), limit)] {
		shown = append(shown, fmt.Sprintf(format, item))
	}
	text := strings.Join(shown, ", ")
	if len(items) > limit {
		text += fmt.Sprintf(" and %d more", len(items)-limit)
	}
	return text
}

var (
	// dnPart matches a text that begins as a part of an LDAP distinguished name does, such as OU=Groups.
	dnPart      = regexp.MustCompile(`^\s*[A-Za-z]+=`)
	dnSeparator = regexp.MustCompile(`, *([A-Za-z]+=)`)
	listItem    = regexp.MustCompile(`(?:\\.?|[^,\\])+`)
)

// SplitValues splits a list of claim values at its commas, except those after a backslash and those inside a
// distinguished name. Such a name ends after its DC parts, or before an item that has no equals sign.
func SplitValues(list string) (values []string) {
	previous := ""
	for _, item := range listItem.FindAllString(list, -1) {
		item = unescapeCommas(strings.TrimSpace(item))
		if continuesDN(previous, item) {
			values[len(values)-1] += "," + item
		} else if item != "" {
			values = append(values, item)
		}
		previous = item
	}
	return values
}

// unescapeCommas keeps the backslash where a distinguished name has it too, as in CN=Doe\, Jane.
func unescapeCommas(item string) string {
	pieces := strings.Split(item, `\,`)
	text := pieces[0]
	for _, piece := range pieces[1:] {
		if dnPart.MatchString(item) && !dnPart.MatchString(piece) {
			text += `\`
		}
		text += "," + piece
	}
	return text
}

// continuesDN reports whether two items are neighbouring parts of one distinguished name. An item whose own separators
// were escaped is a whole name.
func continuesDN(previous, item string) bool {
	isPart := func(text string) bool { return dnPart.MatchString(text) && !dnSeparator.MatchString(text) }
	isDomain := func(text string) bool { return strings.HasPrefix(strings.ToUpper(text), "DC=") }
	return isPart(previous) && isPart(item) && (isDomain(item) || !isDomain(previous))
}
