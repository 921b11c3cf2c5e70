//! The buses through which backends reach registers, and their native forms.
