//! A value for each entity. One that has none yet, or none any more, has the default.

use std::ops::{Index, IndexMut};

use index_vec::Idx;

use crate::tosca::template::EntityId;
use crate::value::DenseMap;

#[derive(Clone, Default)]
pub struct EntityMap<T> {
    written: Vec<T>,
    added: DenseMap<EntityId, T>,
    default: T,
}

impl<T: Default> EntityMap<T> {
    pub fn get_mut(&mut self, entity: EntityId) -> Option<&mut T> {
        if entity.is_added() { self.added.get_mut(&entity) } else { self.written.get_mut(entity.index()) }
    }

    pub fn take(&mut self, entity: EntityId) -> T {
        let taken = if entity.is_added() {
            self.added.swap_remove(&entity)
        } else {
            self.get_mut(entity).map(std::mem::take)
        };
        taken.unwrap_or_default()
    }

    /// In no order.
    pub fn iter(&self) -> impl Iterator<Item = (EntityId, &T)> {
        let written = self.written.iter().enumerate().map(|(index, it)| (EntityId::from_usize(index), it));
        written.chain(self.added.iter().map(|(entity, it)| (*entity, it)))
    }

    /// In no order.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.written.iter().chain(self.added.values())
    }
}

impl<T> Index<EntityId> for EntityMap<T> {
    type Output = T;

    fn index(&self, entity: EntityId) -> &T {
        let own = if entity.is_added() { self.added.get(&entity) } else { self.written.get(entity.index()) };
        own.unwrap_or(&self.default)
    }
}

impl<T: Default> IndexMut<EntityId> for EntityMap<T> {
    fn index_mut(&mut self, entity: EntityId) -> &mut T {
        if entity.is_added() {
            return self.added.entry(entity).or_default();
        }
        if self.written.len() <= entity.index() {
            self.written.resize_with(entity.index() + 1, T::default);
        }
        &mut self.written[entity.index()]
    }
}
