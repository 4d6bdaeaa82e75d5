// Package v1alpha1 holds kubeferry's resources, and names every label,
// annotation and reason that it uses.
//
// +kubebuilder:object:generate=true
// +groupName=kubeferry.dev
package v1alpha1
