// Package work tests that what one user does causes a bounded amount of work, and that they are charged for it.
package work
